/** Epochs that are drawn by weight or mixed from several sources, in which a sample may repeat. */
package io.batchbus.planner.draw;
