/** CSV and JSON Lines tables that name a file for each sample. */
package io.batchbus.pipeline.source.manifest;
