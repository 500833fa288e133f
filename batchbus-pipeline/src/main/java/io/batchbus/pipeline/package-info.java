/** Serves a source through a recipe. The subpackages follow a sample from storage to its row. */
package io.batchbus.pipeline;
