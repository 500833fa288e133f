/** The server's sockets, and its answers to callers that are not consumers. */
package io.batchbus.server.connection;
