package io.batchbus.planner.lease;

import io.batchbus.planner.plan.Capacity;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.OptionalInt;
import java.util.Set;
import java.util.function.IntPredicate;

/**
 * How many leases each block has.
 *
 * <p>Blocks are handed out round a ring, which grows only when all are in use. A consumer's next
 * block is therefore nearly always the neighbour of its last, and a batch that spans both needs no
 * new mapping. A block without leases keeps its content until its turn comes again.
 */
public final class BlockTable {

  /** Blocks that views can never pin, so that copying goes on if the pool cannot grow. */
  private static final int SPARE_BLOCKS = 2;

  private static final class Block {

    /** The recipes that it is meant for, and those among them that are not ready. */
    final Set<Integer> recipes = new LinkedHashSet<>();

    final Set<Integer> preparing = new HashSet<>();
    int leases;
    boolean viewable;
  }

  private final Plan plan;
  private final Capacity capacity;
  private final List<Block> blocks = new ArrayList<>();

  private int last = -1;
  private int viewableInUse;

  public BlockTable(Plan plan, Capacity capacity) {
    this.plan = plan;
    this.capacity = capacity;
  }

  public int replayBlocks() {
    return capacity.replayBlocks();
  }

  /** Picks a block to prepare. Content that is still wanted goes only if the pool cannot grow. */
  public OptionalInt pick(IntPredicate isWanted) {
    int number = nextFree(isWanted.negate());
    if (number < 0 && blocks.size() < plan.maxBlocks() && capacity.reserve(blocks.size())) {
      number = blocks.size();
      blocks.add(new Block());
    }
    number = number < 0 ? nextFree(_ -> true) : number;
    return number < 0 ? OptionalInt.empty() : OptionalInt.of(number);
  }

  public int size() {
    return blocks.size();
  }

  /** Gives a block new content, on a server with a single recipe. */
  public void prepare(int number) {
    prepare(number, Set.of(0));
  }

  /** Gives a block new content, for those recipes. */
  public void prepare(int number, Set<Integer> recipes) {
    blocks.get(number).recipes.clear();
    recipes.forEach(recipe -> add(number, recipe));
    last = number;
  }

  /** Returns whether the block's content is new to that recipe, and must now be prepared for it. */
  public boolean add(int number, int recipe) {
    Block block = blocks.get(number);
    return block.recipes.add(recipe) && block.preparing.add(recipe);
  }

  public Set<Integer> recipesOf(int number) {
    return blocks.get(number).recipes;
  }

  public void forgetRecipe(int recipe) {
    for (Block block : blocks) {
      block.recipes.remove(recipe);
      block.preparing.remove(recipe);
    }
  }

  private int nextFree(IntPredicate replaceable) {
    for (int step = 1; step <= blocks.size(); step++) {
      int number = (last + step) % blocks.size();
      Block block = blocks.get(number);
      if (block.leases == 0
          && block.preparing.isEmpty()
          && replaceable.test(number)
          && capacity.reserve(number)) {
        return number;
      }
    }
    return -1;
  }

  public void lease(int number) {
    Block block = blocks.get(number);
    if (block.leases++ == 0) {
      block.viewable =
          viewableInUse < plan.maxViewableBlocks()
              && capacity.reserve(viewableInUse + SPARE_BLOCKS);
      viewableInUse += block.viewable ? 1 : 0;
    }
  }

  public void release(int number) {
    Block block = blocks.get(number);
    if (--block.leases == 0 && block.viewable) {
      viewableInUse--;
    }
  }

  public void prepared(int number, int recipe) {
    blocks.get(number).preparing.remove(recipe);
  }

  public BitSet leased() {
    BitSet leased = new BitSet();
    for (int number = 0; number < blocks.size(); number++) {
      leased.set(number, blocks.get(number).leases > 0);
    }
    return leased;
  }

  public boolean isPreparing(int number, int recipe) {
    return blocks.get(number).preparing.contains(recipe);
  }

  public boolean isViewable(int number) {
    return blocks.get(number).viewable;
  }
}
