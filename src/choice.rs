//! Options that take one of a fixed set of values.

use std::fmt::Debug;

use strum::{EnumMessage, VariantArray};

/// An enum whose variants have names, by which the command and Python choose them.
///
/// ```
/// use polyad::{Choice, Kind};
///
/// assert_eq!(Kind::named("NMF"), Some(Kind::Ntf));
/// assert_eq!(Kind::Ntf.name(), "ntf");
/// ```
pub trait Choice: Copy + Debug + Send + Sync + VariantArray + EnumMessage + Into<&'static str> {
    /// Every variant.
    fn all() -> &'static [Self] {
        Self::VARIANTS
    }

    /// The variant with this name or alias, in any letter case.
    fn named(name: &str) -> Option<Self> {
        let has_name =
            |choice: &Self| choice.get_serializations().iter().any(|known| known.eq_ignore_ascii_case(name));
        Self::all().iter().copied().find(has_name)
    }

    /// Its name, in kebab case.
    fn name(self) -> &'static str {
        self.into()
    }

    /// Its other names.
    fn aliases(self) -> Vec<&'static str> {
        self.get_serializations().iter().copied().filter(|&alias| alias != self.name()).collect()
    }

    /// Its documentation.
    fn description(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }
}
