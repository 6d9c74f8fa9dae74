#!lua
-- Gives each set a revision above every earlier one, so that readers can follow with a cursor.
-- Revisions start from the clock, so they do not repeat after Redis has forgotten writes.
--
-- KEYS     the sorted set of changes, once per part
-- ARGV[1]  MessagePack: per part, {the time in microseconds, a list of set ids}. Some services
--          reject TIME in a script.
-- Returns  per part, the last revision

local revisions = {}
for j, part in ipairs(cmsgpack.unpack(ARGV[1])) do
  local now, set_ids = unpack(part)
  local last = redis.call('ZRANGE', KEYS[j], -1, -1, 'WITHSCORES')[2] or 0
  local revision = math.max(tonumber(last), now)
  for _, set_id in ipairs(set_ids) do
    revision = revision + 1
    redis.call('ZADD', KEYS[j], string.format('%.0f', revision), set_id)
  end
  revisions[j] = revision
end
return revisions
