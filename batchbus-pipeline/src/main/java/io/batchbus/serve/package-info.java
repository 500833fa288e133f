/** Serves a source through a recipe. Start at {@link io.batchbus.serve.BatchServer}. */
package io.batchbus.serve;
