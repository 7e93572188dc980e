/* With RMSNORM_OPENMP off, the tests that set a number of threads get this header, and run on one.
 */
#ifndef TESTS_WITHOUT_OPENMP_OMP_H
#define TESTS_WITHOUT_OPENMP_OMP_H

#define omp_set_num_threads(threads) ((void)(threads))
#define omp_set_max_active_levels(levels) ((void)(levels))
#define omp_get_max_threads() 1
#define omp_get_num_threads() 1
#define omp_get_thread_num() 0

#endif
