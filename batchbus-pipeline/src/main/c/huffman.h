#ifndef BATCHBUS_HUFFMAN_H
#define BATCHBUS_HUFFMAN_H

#include "request.h"

#include <jpeglib.h>

/*
 * If the file is an ordinary one, replaces libjpeg's entropy decoder with a faster one that is
 * exact for the requested part. Call it right after jpeg_start_decompress.
 */
void shortcut_huffman(j_decompress_ptr jpeg, const struct request *request);

#endif
