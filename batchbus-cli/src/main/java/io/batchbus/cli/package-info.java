/** The {@code batchbus} command. Each subpackage has a group of its subcommands. */
package io.batchbus.cli;
