// A QEMU plugin for instructions.py. At exit it prints each translated block as its offset in the
// program, its number of instructions, and how often it ran.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Debian ships no header for plugins, so this declares what is needed of QEMU 7.2's interface.
int qemu_plugin_version = 1;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *tb, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *);
uint64_t qemu_plugin_tb_vaddr(void *tb);
size_t qemu_plugin_tb_n_insns(void *tb);
uint64_t qemu_plugin_start_code(void);

struct block {
    int64_t offset;
    size_t length;
    _Atomic uint64_t runs;
    struct block *next;
};

// QEMU translates under a lock, so the list needs none.
static struct block *blocks;

static void on_run(unsigned cpu, void *block) { ((struct block *)block)->runs++; }

static void on_translation(uint64_t id, void *tb) {
    struct block *block = calloc(1, sizeof *block);
    block->offset = qemu_plugin_tb_vaddr(tb) - qemu_plugin_start_code();
    block->length = qemu_plugin_tb_n_insns(tb);
    block->next = blocks;
    blocks = block;
    qemu_plugin_register_vcpu_tb_exec_cb(tb, on_run, 0, block);
}

static void on_end(uint64_t id, void *unused) {
    for (struct block *at = blocks; at; at = at->next)
        fprintf(stderr, "block %" PRId64 " %zu %" PRIu64 "\n", at->offset, at->length, at->runs);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_end, NULL);
    return 0;
}
