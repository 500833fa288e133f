/** How steps are registered, parsed with their options, and drawn by chance. */
package io.batchbus.pipeline.recipe.step;
