#include "gpu/thread.h"

#include <stdarg.h>
#include <stdio.h>

#include "gpu/fiber.h"

namespace emulator {

const Launch *launch;
Block blocks[MAX_CLUSTER_BLOCKS];
Thread threads[max_cluster_threads];
Thread scheduler;
Thread *current;
char fault_message[256];

/* The lanes of a warp agree, so its first lane speaks for it. */
bool all_wait_for(Event event, const Thread *first, unsigned count) {
    for (unsigned i = 0; i < count; i += WARP_SIZE) {
        if (first[i].wait.event != event) return false;
    }
    return true;
}

void switch_to(Thread *next) {
    Thread *self = current;
    current = next;
    emulator_switch_stack(&self->stack_pointer, next->stack_pointer);
}

void wait_for(Wait wait) {
    current->wait = wait;
    switch_to(current->next);
}

void fault(const char *format, ...) {
    char what[128];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    (void)snprintf(fault_message, sizeof fault_message, "%s, block (%u, %u), thread %u: %s",
                   launch->entry->name, current->block->index.x, current->block->index.y,
                   current->index.x, what);
    switch_to(&scheduler);
}

void report_fault(const char *what) {
    if (*fault_message) return;
    (void)snprintf(fault_message, sizeof fault_message, "%s: %s", launch->entry->name, what);
}

} // namespace emulator
