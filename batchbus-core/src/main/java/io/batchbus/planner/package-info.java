/**
 * Decides which samples are prepared, who gets them, and when memory is reused. It has no thread,
 * clock or I/O.
 */
package io.batchbus.planner;
