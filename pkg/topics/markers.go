package topics

import (
	"slices"
	"strings"
)

// kafkaGo is in the client id of segmentio/kafka-go, unless the program sets one of its own.
const kafkaGo = "github.com/segmentio/kafka-go"

// checkClients gives an AwaitingConsumersError for a group whose members would take the target's transaction markers
// for records.
func (s Spec) checkClients(group string, clientIDs []string) error {
	i := slices.IndexFunc(clientIDs, func(id string) bool { return strings.Contains(id, kafkaGo) })
	if i < 0 || slices.Contains(s.SkipMarkers, group) {
		return nil
	}
	return awaitConsumers("group %q uses kafka-go (client id %.200q), which would hand each of the target's "+
		"transaction markers to the program as a record; have it skip them, as in docs/consumers.md, "+
		"and then list the group in target.kafkaGoGroups", group, clientIDs[i])
}

// checkClients goes by the members that a group had last, since it has none while it is being moved.
func (m *Move) checkClients(client Groups, group string) error {
	clientIDs, err := client.ClientIDs(group)
	if err != nil {
		return err
	}
	if len(clientIDs) > 0 {
		m.unfit[group] = m.Spec.checkClients(group, clientIDs)
	}
	return m.unfit[group]
}
