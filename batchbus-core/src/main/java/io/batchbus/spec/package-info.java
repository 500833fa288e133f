/** How a stream is to be served, whatever its source. */
package io.batchbus.spec;
