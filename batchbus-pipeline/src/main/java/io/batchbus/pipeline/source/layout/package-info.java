/** The rules that tell what a tree of folders means, wherever it is stored. */
package io.batchbus.pipeline.source.layout;
