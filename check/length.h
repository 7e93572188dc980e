/* The number of elements of an array, as an int so that it compares with a loop's index. */
#ifndef CHECK_LENGTH_H
#define CHECK_LENGTH_H

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

#endif
