/* The two ends of a tile's pipeline: the prologue comes before the norm, and the epilogue after it.
 * This file has those of the residual and the gate, and affine.h has those of the other options.
 *
 * The prologue adds the residual. A gate uses both the prologue and the epilogue, and hands values
 * to and from the norm through tile buffers. With a = the gate's activation, and b = its slope:
 *
 *                     NORM              SLOPE_PRODUCT  a third buffer         the epilogue
 *   forward, before   x a
 *   forward, after    the norm's y                                            y = NORM a
 *   backward, before  x a, then its dx  x b            ACTIVATION: a          dx = NORM a + dsum
 *                                                                             dgate = NORM x b
 *   backward, after   dy a              dy b           WEIGHTED: x_hat scale  dgate = that dy b
 *
 * If forward's output `sum` lies over the gate, the prologue first copies the gate to SAVED_GATE.
 *
 * The prologue may take only some columns of a tile that has one group. */
#ifndef CPU_PIPELINE_ENDS_H
#define CPU_PIPELINE_ENDS_H

#include "tile.h"

void run_prologue(const share *self, const tile *in, range columns);
void finish_gate(const share *self, const tile *in);

/* What the prologue adds, for a stage that does that itself. */
residual_operands residual_of_tile(const share *self, const tile *in);

/* Whether the norm must fill the WEIGHTED buffer. */
INLINE bool needs_weighted(const rms_call *call) {
    return call->dgate && call->gate_order == RMS_GATE_AFTER;
}

#endif
