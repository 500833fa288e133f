/** Steps that change pixels and keep the size: colour, blur and affine warps. */
package io.batchbus.pipeline.image.color;
