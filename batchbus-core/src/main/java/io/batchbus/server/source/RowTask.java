package io.batchbus.server.source;

import io.batchbus.BatchbusException;
import io.batchbus.planner.plan.Action;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.IndexedSource.RowWriter;
import io.batchbus.source.RowTarget;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import io.batchbus.source.TicketSampler;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;

/** Writes one row of a block, for each recipe that was ordered that block. */
final class RowTask implements WorkerThreads.Task {
  private static final int MAX_REDRAWS = 10_000;
  private static final CompletableFuture<StoredSample> NOTHING =
      CompletableFuture.completedFuture(StoredSample.NOTHING);

  final CompletableFuture<StoredSample> fetched;

  private final WorkerPool pool;
  private final List<BlockTask> blocks;
  private final int number;
  private final SampleRandom random;
  private final long drawn;
  private volatile long current;

  RowTask(WorkerPool pool, List<BlockTask> blocks, int number) {
    this.pool = pool;
    this.blocks = blocks;
    this.number = number;
    Action.Prepare order = blocks.getFirst().order;
    RecipeWork first = blocks.getFirst().recipe;
    random = pool.randomOf(order, order.samples().get(number));
    drawn = first.sampleOf(order, order.samples().get(number), random);
    current = drawn;
    boolean isKnownBad = blocks.stream().allMatch(block -> block.recipe.isBad(drawn));
    fetched = isKnownBad ? NOTHING : first.source.fetch(drawn);
  }

  @Override
  public boolean isFor(RecipeWork recipe) {
    return blocks.stream().anyMatch(block -> block.recipe.equals(recipe));
  }

  @Override
  public long sample() {
    return current;
  }

  @Override
  public void run(Function<RecipeWork, RowWriter> writers) {
    List<BlockTask> live = new ArrayList<>(blocks);
    live.removeIf(block -> !block.recipe.enter());
    List<BlockTask> wanting = live.stream().filter(block -> !block.recipe.isBad(drawn)).toList();
    if (wanting.size() > 1) {
      writeTogether(wanting, writers);
    }
    for (BlockTask block : live) {
      try {
        if (!block.isGood(number)) {
          writeAlone(block, writers);
        }
        block.rowEnded();
      } catch (RuntimeException | Error e) {
        block.recipe.fail(e);
      } finally {
        block.recipe.exit();
      }
    }
    if (!fetched.isCompletedExceptionally()) {
      fetched.resultNow().release().run();
    }
  }

  private void writeTogether(List<BlockTask> wanting, Function<RecipeWork, RowWriter> writers) {
    try {
      write(wanting, drawn, fetched, random::copy, writers);
      wanting.forEach(block -> block.recipe.sharedRows.increment());
    } catch (BadSampleException | RuntimeException | Error _) {
      // Each is now tried alone, so that the fault stays with the recipes that have it.
    }
  }

  private void writeAlone(BlockTask block, Function<RecipeWork, RowWriter> writers) {
    RecipeWork recipe = block.recipe;
    SampleRandom own = random.copy();
    long sample = drawn;
    for (int draws = 0; draws <= MAX_REDRAWS; draws++) {
      try {
        if (!recipe.isBad(sample)) {
          write(List.of(block), sample, draws == 0 ? fetched : NOTHING, () -> own, writers);
        }
      } catch (BadSampleException e) {
        recipe.markBad(sample, e);
      }
      Optional<TicketSampler> sampler = recipe.samplerOf(block.order);
      if (block.isGood(number) || sampler.isEmpty()) {
        return;
      }
      sample = sampler.get().replacementFor(block.order.samples().get(number), own);
    }
    if (block.order.sampler().isEmpty()) { // One job's own draws must not fail the others.
      throw new BatchbusException("nearly all of the weight is on bad samples. Mend them");
    }
  }

  private void write(
      List<BlockTask> some,
      long sample,
      CompletableFuture<StoredSample> stored,
      Supplier<SampleRandom> randoms,
      Function<RecipeWork, RowWriter> writers)
      throws BadSampleException {
    current = sample;
    long[] spentNs = new long[some.size()];
    List<RowTarget> targets = new ArrayList<>();
    for (BlockTask block : some) {
      int place = targets.size();
      RowWriter writer = writers.apply(block.recipe);
      targets.add(
          new RowTarget(writer, randoms.get(), block.memoryOf(number), ns -> spentNs[place] += ns));
    }
    long startNs = System.nanoTime();
    targets.getFirst().writer().writeAll(sample, StoredSample.resultOf(stored), targets);
    long restNs = System.nanoTime() - startNs;
    for (int i = 0; i < some.size(); i++) {
      some.get(i).markGood(number);
      some.get(i).recipe.cost.add(spentNs[i]);
      restNs -= spentNs[i];
    }
    pool.decoding.add(restNs);
    pool.decodes.increment();
  }
}
