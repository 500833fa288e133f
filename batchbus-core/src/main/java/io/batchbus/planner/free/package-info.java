/** The free pace, at which no consumer waits for another. */
package io.batchbus.planner.free;
