/** The exceptions and the element types that all of the public API shares. */
package io.batchbus;
