/** The shared memory that blocks lie in. */
package io.batchbus.server.pool;
