/** Shuffled orders of samples that take almost no memory. */
package io.batchbus.planner.order;
