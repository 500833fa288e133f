/** The commands that prepare samples for a stream: {@code serve}, {@code work} and {@code host}. */
package io.batchbus.cli.serve;
