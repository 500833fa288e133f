/** The frames on a stream's socket, and how a client finds that socket. */
package io.batchbus.protocol;
