#!lua
-- Writes each learner's decks, with their queues and statuses, if the learner's key still holds
-- what it did when they were read. Otherwise it writes nothing of theirs.
--
-- Lua does not roll back, so nothing may fail after a learner's first write. The line above makes
-- Redis refuse the whole call when it is out of memory, the caller sends no NaN, and a key of the
-- wrong type fails while the learner is being checked.
--
-- KEYS     per learner: their key; then per deck its string, queue and status, and also the
--          learner's sets if the deck is replaced or deleted
-- ARGV[1]  MessagePack: per learner, {expected value, new value, whether to announce, decks}.
--          A deck is {set id, action, offset, data, status, the queue's scores and members}.
-- ARGV[2]  set on a cluster, where a migrating slot refuses commands on a key that was just deleted
-- Returns  per learner, 1 if they were saved and 0 if another writer reached them first

local call, try, unpack = redis.call, redis.pcall, unpack
local on_cluster = ARGV[2]

local function is_whole(action)
  return action == 'replace' or action == 'delete'
end

-- Whether the deck whose keys begin here can take the action.
local function can_take(first_key, action)
  if is_whole(action) then
    call('SCARD', KEYS[first_key + 3])
  end
  if action == 'delete' then
    return true
  end
  return call('STRLEN', KEYS[first_key]) > 0 or action == 'replace'
end

local function write_queue(key, queue)
  if #queue == 0 or not on_cluster then
    call('DEL', key)
  elseif type(try('ZADD', key, '2', queue[2])) == 'table' then -- It is of the wrong type.
    call('DEL', key)
  else -- Leave one of the new members, so that the key is never missing.
    call('ZREMRANGEBYRANK', key, '0', '-2')
  end
  if #queue > 0 then
    call('ZADD', key, unpack(queue))
  end
end

local function write_deck(first_key, deck, announce)
  local set_id, action, offset, data, status, queue = unpack(deck)
  local deck_key, queue_key, status_key, sets_key = unpack(KEYS, first_key, first_key + 3)
  if action == 'delete' then
    call('DEL', deck_key, queue_key, status_key)
    call('SREM', sets_key, set_id)
  elseif action == 'replace' then
    call('SET', deck_key, data)
    call('SADD', sets_key, set_id)
  else
    call('SETRANGE', deck_key, offset, data)
  end
  if action == 'grow' then -- Redis doubles the memory of a string that grows. This trims it.
    try('BITOP', 'OR', deck_key, deck_key)
  end
  if action ~= 'delete' and status ~= '' then
    call('SET', status_key, status)
    write_queue(queue_key, queue)
  end
  if announce then
    try('SPUBLISH', status_key, '') -- An ACL may forbid channels.
  end
end

local replies, next_key = {}, 1
for position, part in ipairs(cmsgpack.unpack(ARGV[1])) do
  local expected, value, announce, decks = unpack(part)
  local learner_key = KEYS[next_key]
  local stored = try('GET', learner_key) -- A key of the wrong type is read as a missing one.
  local may_write = (type(stored) == 'string' and stored or '') == expected

  next_key = next_key + 1
  local first_key = next_key
  for _, deck in ipairs(decks) do
    may_write = may_write and can_take(next_key, deck[2])
    next_key = next_key + (is_whole(deck[2]) and 4 or 3)
  end

  if may_write then
    call('SET', learner_key, value)
    for _, deck in ipairs(decks) do
      write_deck(first_key, deck, announce)
      first_key = first_key + (is_whole(deck[2]) and 4 or 3)
    end
  end
  replies[position] = may_write and 1 or 0
end
return replies
