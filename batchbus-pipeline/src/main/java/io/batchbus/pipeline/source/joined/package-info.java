/**
 * Catalogs that are made of whole listings: the sources of a mixture, or the latest of a growing
 * one.
 */
package io.batchbus.pipeline.source.joined;
