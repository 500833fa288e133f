/** Reads and checks a recipe, and lays out a row's fields. It lists the kinds of sample. */
package io.batchbus.pipeline.recipe;
