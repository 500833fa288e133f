/** Formats numbers and users' text for messages. */
package io.batchbus.text;
