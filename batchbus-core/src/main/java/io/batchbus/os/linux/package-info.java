/** The Linux system calls that the JDK lacks: shared memory, descriptor passing and polling. */
package io.batchbus.os.linux;
