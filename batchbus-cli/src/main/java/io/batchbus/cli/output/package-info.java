/** Tables and status lines for a terminal. */
package io.batchbus.cli.output;
