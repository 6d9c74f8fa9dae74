#!lua flags=no-writes
-- Runs read-only commands, all at one instant.
--
-- KEYS     one key per command, part after part
-- ARGV[1]  MessagePack: per part, a list of commands, each {name, ...arguments after the key}
-- Returns  per part, a list of replies

local replies, position = {}, 0
for j, commands in ipairs(cmsgpack.unpack(ARGV[1])) do
  replies[j] = {}
  for c, command in ipairs(commands) do
    position = position + 1
    replies[j][c] = redis.call(command[1], KEYS[position], unpack(command, 2))
  end
end
return replies
