/** Translates between consumers' samples and the planner's numbers, on one node or several. */
package io.batchbus.server.order;
