/* Parses the Python dict in the header of a .npy file.
 *
 * It must have exactly the keys descr, fortran_order and shape, in any order. Either kind of quote
 * is accepted, and so are white space and trailing commas. No other Python syntax is. */
#ifndef IO_FILES_FORMATS_NPY_DICT_H
#define IO_FILES_FORMATS_NPY_DICT_H

#include <rmsnorm/types.h>

enum { NPY_STRING_BYTES = 16 }; /* room for each key, and for the descr of any plain dtype */

typedef struct npy_dict {
    char descr[NPY_STRING_BYTES]; /* the byte order and the dtype, such as "<f4" */
    bool fortran_order;
    int64_t rank;               /* may be more than RMS_MAX_RANK */
    int64_t dims[RMS_MAX_RANK]; /* the first dimensions, none of which is negative */
} npy_dict;

rms_status npy_parse_dict(const char *text, npy_dict *dict);

#endif
