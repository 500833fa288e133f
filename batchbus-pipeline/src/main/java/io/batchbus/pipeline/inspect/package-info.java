/** The work behind the commands check, preview and profile. */
package io.batchbus.pipeline.inspect;
