#!lua
-- Moves each partition's mark forward, unless one of the marks on this primary has gone back.
-- Checking and writing are one step, so a write can never hide a loss.
--
-- KEYS     per part, a primary's checkpoints: a hash from partition to "beat offset ..."
-- ARGV[1]  MessagePack: per part, a list of {partition, least beat, least offset, beat, mark}
-- Returns  per part, {1 if no mark had gone back or else 0, the server's replication id}.
--          The id changes with each restart and failover. It is '' if an ACL forbids INFO.

local info = redis.pcall('INFO', 'replication')
local server = type(info) == 'string' and string.match(info, 'master_replid:(%x+)') or ''

local replies = {}
for j, partitions in ipairs(cmsgpack.unpack(ARGV[1])) do
  local intact, beats = 1, {}
  for p, partition in ipairs(partitions) do
    local stored = redis.call('HGET', KEYS[j], partition[1]) or '0 0'
    local beat, offset = string.match(stored, '^(%d+) (%d+)')
    beats[p] = tonumber(beat)
    if beats[p] < partition[2] or tonumber(offset) < partition[3] then
      intact = 0
    end
  end
  for p, partition in ipairs(partitions) do
    -- A higher beat is the partition's new owner's: this replica has yet to learn of it.
    if intact == 1 and beats[p] < partition[4] then
      redis.call('HSET', KEYS[j], partition[1], partition[5])
    end
  end
  replies[j] = { intact, server }
end
return replies
