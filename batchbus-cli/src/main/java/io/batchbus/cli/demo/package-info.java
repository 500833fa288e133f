/** {@code batchbus demo}, which measures sharing on generated images. */
package io.batchbus.cli.demo;
