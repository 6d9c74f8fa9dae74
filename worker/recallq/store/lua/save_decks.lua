#!lua
-- Writes each learner's decks, with their queues and statuses, if the learner's record is still
-- the one that they were read with; otherwise it writes nothing of theirs.
--
-- Lua does not roll back, so nothing may fail after the first write. The line above makes Redis
-- refuse the whole call when it is out of memory, the caller sends no NaN, and a key of the wrong
-- type fails the call while it is being planned.
--
-- KEYS     the learners' records; the decks' states; their queues; their statuses; and for each
--          deck that is replaced or deleted, its learner's sets
-- ARGV[1]  MessagePack: these lists
--            per learner: the expected record ('' for none); the new one; the number of decks
--            per deck:    the status; the size of the queue; the number of patches
--            per patch:   the offset, or -1 to replace the deck, -2 to delete it and -3 to free
--                         its spare memory; the bytes
--            per deck that is replaced or deleted: the set id
-- ARGV[2]  MessagePack: one list of every queue's scores and members, in turn
-- ARGV[3]  1 to announce the decks
-- ARGV[4]  set on a cluster, where a migrating slot refuses commands on a key that was just deleted
-- Returns  the positions, from 0, of the learners whom another writer reached first

local call, try, unpack, keys = redis.call, redis.pcall, unpack, KEYS
local expected, records, deck_counts, statuses, sizes, patch_counts, offsets, patches, set_ids =
  unpack(cmsgpack.unpack(ARGV[1]))
local entries, announce, on_cluster = ARGV[2], ARGV[3] == '1', ARGV[4]
local states, queues, status_keys, sets = -- where each kind of key begins
  #records, #records + #sizes, #records + 2 * #sizes, #records + 3 * #sizes

local MOST_ARGUMENTS = 4000 -- Lua unpacks at most 8,000; even, so that pairs stay together
local REPLACE, DELETE, TRIM = -1, -2, -3

-- A call costs more than a simple command, so the learners share theirs where they can.
local function call_with(command, arguments)
  for first = 1, #arguments, MOST_ARGUMENTS do
    call(command, unpack(arguments, first, math.min(first + MOST_ARGUMENTS - 1, #arguments)))
  end
end

-- Whether the next deck can take its patches. It raises WRONGTYPE where a write would.
local planned_decks, planned_patches, planned_wholes = 0, 0, 0
local function next_deck_is_there()
  planned_decks = planned_decks + 1
  local count, offset = patch_counts[planned_decks], offsets[planned_patches + 1]
  planned_patches = planned_patches + count
  if count == 0 then
    return true
  end
  local is_whole = offset == REPLACE or offset == DELETE
  if is_whole then
    planned_wholes = planned_wholes + 1
    call('SCARD', keys[sets + planned_wholes])
  end
  return offset == DELETE or call('STRLEN', keys[states + planned_decks]) > 0 or is_whole
end

-- Plan: nothing is written yet.
local lost, is_saved, strings, emptied, stored, s, e, d = {}, {}, {}, {}, nil, 0, 0, 0
for l = 1, #records do
  local place = (l - 1) % MOST_ARGUMENTS
  if place == 0 then
    stored = call('MGET', unpack(keys, l, math.min(l + MOST_ARGUMENTS - 1, #records)))
  end
  local saved = (stored[place + 1] or '') == expected[l]
  for _ = 1, deck_counts[l] do
    saved = next_deck_is_there() and saved
  end
  if saved then
    strings[s + 1], strings[s + 2], s = keys[l], records[l], s + 2
  else
    lost[#lost + 1] = l - 1
  end
  for _ = 1, deck_counts[l] do
    d = d + 1
    is_saved[d] = saved
    if saved then
      strings[s + 1], strings[s + 2], s = keys[status_keys + d], statuses[d], s + 2
      if not on_cluster or sizes[d] == 0 then
        emptied[e + 1], e = keys[queues + d], e + 1
      end
    end
  end
end

call_with('MSET', strings)
call_with('DEL', emptied)

-- The entries go straight from their bytes to ZADD: a table of them would cost a tenth more.
local function fill(queue, next_entry, ...)
  if queue then
    if on_cluster then -- leave one of the new members, so that the key is never missing
      if type(try('ZADD', queue, '2', (select(2, ...)))) == 'table' then -- of the wrong type
        call('DEL', queue)
      end
      call('ZREMRANGEBYRANK', queue, '0', '-2')
    end
    call('ZADD', queue, ...)
  end
  return next_entry
end

local list_type, unpack_from = entries:byte(), cmsgpack.unpack_limit
local entry, p, r = list_type == 0xdd and 5 or list_type == 0xdc and 3 or 1, 0, 0
for deck = 1, d do
  local saved, state = is_saved[deck], keys[states + deck]
  for _ = 1, patch_counts[deck] do
    p = p + 1
    local offset = offsets[p]
    r = (offset == REPLACE or offset == DELETE) and r + 1 or r
    if saved and offset >= 0 then
      call('SETRANGE', state, offset, patches[p])
    elseif saved and offset == TRIM then
      try('BITOP', 'OR', state, state) -- the same bytes, in a string with no slack
    elseif saved and offset == REPLACE then
      call('SET', state, patches[p])
      call('SADD', keys[sets + r], set_ids[r])
    elseif saved and offset == DELETE then
      call('DEL', state, keys[status_keys + deck])
      call('SREM', keys[sets + r], set_ids[r])
    end
  end
  if sizes[deck] > 0 then
    entry = fill(saved and keys[queues + deck], unpack_from(entries, 2 * sizes[deck], entry))
  end
  if saved and announce then
    try('SPUBLISH', keys[status_keys + deck], '') -- an ACL may forbid channels
  end
end
return lost
