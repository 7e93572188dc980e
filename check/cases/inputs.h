/* Draws the values of a case's inputs.
 *
 * They come from integer arithmetic on the seed, and from exact scaling by powers of two, so every
 * machine draws the same bits. Each row of each operand is drawn by itself, so a piece of a case
 * gets the same values as those rows of the whole. The published fingerprints depend on every
 * constant in inputs.c. */
#ifndef CHECK_CASES_INPUTS_H
#define CHECK_CASES_INPUTS_H

#include "check/cases/arrays.h"
#include "check/cases/spec.h"

/* How many different special rows VALUES_EXTREME_X has, and VALUES_EXTREME_DY too. */
enum { EXTREME_ROW_KINDS = 10 };

/* Draws each input that `inputs` still lacks. In a call that accumulates, the old values of the
 * reduced outputs count as inputs. */
rms_status draw_inputs(const case_spec *spec, host_arrays *inputs);

#endif
