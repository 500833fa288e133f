/** Has other machines prepare some of the blocks. */
package io.batchbus.server.remote;
