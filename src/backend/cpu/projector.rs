//! The operations of SVD and Tucker on the CPU.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::Cpu;
use super::isa::Isa;
use super::kronecker::Kronecker;
use crate::Result;
use crate::backend::krylov::HostKrylov;
use crate::backend::rows::write_rows;
use crate::backend::{Contraction, Krylov, Projector, power_of_two};

impl<I: Isa> Projector for Cpu<I> {
    fn set_factor(&mut self, mode: usize, factor: ArrayView2<f32>) -> Result<()> {
        write_rows(factor, &mut self.factors[mode].cells, self.width);
        let (times, no_floors) = (vec![power_of_two(self.headroom); self.width], vec![f32::MIN; self.width]);
        self.factors[mode].scale(self.isa, &times, &no_floors);
        Ok(())
    }

    fn factor(&mut self, mode: usize) -> Result<Array2<f32>> {
        Ok(self.unpadded(&self.factors[mode].cells, power_of_two(-self.headroom)))
    }

    fn krylov(&mut self, mode: usize, columns: usize) -> Result<Box<dyn Krylov<'_> + '_>> {
        let block = (self.factors[mode].cells.len() / self.width, self.setup.rank);
        Ok(Box::new(HostKrylov::new(self, mode, block, columns)))
    }

    fn adopt_sums(&mut self, mode: usize) -> Result<()> {
        const TASK_CELLS: usize = 1 << 15;
        let unit = power_of_two(self.headroom);
        let tasks = self.factors[mode].cells.par_chunks_mut(TASK_CELLS).zip(self.sums.par_chunks(TASK_CELLS));
        tasks.for_each(|(cells, sums)| cells.iter_mut().zip(sums).for_each(|(cell, sum)| *cell = sum * unit));
        Ok(())
    }

    fn contract(&mut self, mode: usize, projection: ArrayView2<f32>) -> Result<Contraction> {
        let factors =
            self.others(mode).map(|other| (&*self.factors[other].cells, self.setup.columns(other))).collect();
        let (layout, to_unit) = (&Self::layout_in(&self.layouts, mode)?.0, power_of_two(-self.headroom));
        Ok(Kronecker { layout, factors, width: self.width, to_unit, projection: projection.view() }.run())
    }
}
