/** Boxes and masks in tables and shards, and what all annotated sources have in common. */
package io.batchbus.pipeline.source.annotation;
