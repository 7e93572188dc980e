/* A counting allocator, and one switch that fails the Nth allocation or the Nth backend call. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>

typedef enum fault_kind { FAULT_NONE, FAULT_ALLOCATION, FAULT_BACKEND } fault_kind;

/* Lets `spared` events of this kind pass and fails the next; if `lasting`, all later ones too. */
void fault_arm(fault_kind kind, int spared, bool lasting);
/* Returns whether a fault struck since fault_arm. */
bool fault_disarm(void);
bool fault_strikes(fault_kind kind);

/* Makes the library allocate through the counters below. Fresh memory holds NaNs. */
void heap_install(void);
extern atomic_long heap_allocations, heap_live, heap_bytes;

#endif
