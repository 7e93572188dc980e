/* The kernels of one device: building them from the text in kernels/, and launching them.
 *
 * Every kernel takes one struct from kernels/params.h, and then its buffers. Every kernel also
 * loops over its work, so it is right for any number of work-groups. */
#ifndef OPENCL_PROGRAM_H
#define OPENCL_PROGRAM_H

#include <CL/cl.h>
#include <pthread.h>
#include <rmsnorm/plugin.h>

/* What a device's floating-point hardware offers. The first three are about f32. */
typedef struct arithmetic {
    bool has_fma, has_subnormals;
    bool has_correct_rounding; /* of divisions and square roots */
    bool has_f64;
} arithmetic;

typedef enum kernel_id {
    FORWARD_KERNEL,
    BACKWARD_KERNEL,
    FINISH_SUMS_KERNEL,
    COPY_KERNEL,
    KERNEL_COUNT
} kernel_id;

typedef struct program {
    cl_kernel kernels[KERNEL_COUNT];
    size_t work_group_size; /* the same for all of the kernels */
    /* A cl_kernel holds its arguments, and slots run on many threads at once. */
    pthread_mutex_t launch_lock;
} program;

/* program_destroy must follow program_init, whether or not a build succeeded in between. */
void program_init(program *self);
rms_status program_build(program *self, cl_context context, cl_device_id device, arithmetic offered,
                         rms_error *error);
void program_destroy(program *self);

typedef struct kernel_launch {
    kernel_id kernel;
    const void *params;
    size_t params_size;
    void *const *buffers; /* each a cl_mem, or NULL for an operand that the call lacks */
    size_t buffer_count;
    int64_t work_groups; /* as many as could be busy at once */
} kernel_launch;

/* Queues a kernel, and neither allocates nor waits. Any number of threads may call this at once. */
cl_int program_launch(program *self, cl_command_queue queue, const kernel_launch *launch);

/* The work-groups that give each of this many elements a work-item of its own. */
int64_t work_groups_for(const program *self, int64_t elements);

/* Returns what kernels/params.h calls a dtype. */
long kernel_dtype(rms_dtype dtype);

#endif
