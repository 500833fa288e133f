/**
 * What is asked of a stream. {@link io.batchbus.pipeline.spec.Option} lists the options, and the
 * command line, the Python client and the Java API each make a {@link
 * io.batchbus.pipeline.spec.StreamSpec} of them.
 */
package io.batchbus.pipeline.spec;
