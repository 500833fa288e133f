/** {@code batchbus run}, which starts a stream and many jobs on it. */
package io.batchbus.cli.sweep;
