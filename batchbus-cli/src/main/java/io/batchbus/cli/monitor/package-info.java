/**
 * The commands about running streams: {@code ls}, {@code top}, {@code metrics} and {@code stop}.
 */
package io.batchbus.cli.monitor;
