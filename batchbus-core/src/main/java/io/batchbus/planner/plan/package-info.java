/** What goes into the planner, and the actions that come out of it. */
package io.batchbus.planner.plan;
