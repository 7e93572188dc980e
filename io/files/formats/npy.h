/* NumPy's .npy format, which holds one array without a name:
 *
 *   "\x93NUMPY"        6 bytes
 *   the version        2 bytes, major and minor
 *   the dict's length  2 bytes in version 1, and 4 in versions 2 and 3
 *   a Python dict      {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
 *   the data           up to the end of the file
 *
 * All three versions are read. What we write is version 1.0, with the bytes that numpy.save gives.
 */
#ifndef IO_FILES_FORMATS_NPY_H
#define IO_FILES_FORMATS_NPY_H

#include "io/files/format.h"

extern const file_format npy_format;

#endif
