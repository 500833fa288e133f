/** The commands that examine a source or the machine without serving a stream. */
package io.batchbus.cli.inspect;
