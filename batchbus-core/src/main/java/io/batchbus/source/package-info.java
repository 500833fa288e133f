/** What the server needs of a source whose samples it prepares itself. */
package io.batchbus.source;
