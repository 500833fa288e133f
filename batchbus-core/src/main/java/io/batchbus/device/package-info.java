/** What the server needs of a GPU. The module {@code batchbus-cuda} implements it. */
package io.batchbus.device;
